"""Measures training on several ranks. The results are in docs/distributed.md."""

import argparse

from bench.ranks import projection, speed, traffic


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.ranks", description=__doc__)
    parser.add_argument("part", choices=("speed", "traffic", "projection"))
    parser.add_argument("--networks", default="alexnet,prelu-small", help="separated by commas")
    parser.add_argument("--schemes", nargs="*", default=[], help="to time beside the default")
    parser.add_argument("--steps", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if options.part == "projection":
        projection.show()
        return
    for network in options.networks.split(","):
        if options.part == "speed":
            speed.compare(network, options.schemes, options.steps, options.rounds)
        else:
            traffic.measure(network, options.steps)


if __name__ == "__main__":
    main()
