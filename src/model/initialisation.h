#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/thread_pool.h"
#include "model/graph.h"
#include "model/values.h"

namespace rectifier::model {

/// A rule that gives a layer's weights their distribution.
struct Initialisation {
  enum class Scheme : uint8_t {
    /// "he": He's forward form, with a quarter of its std in the classifier. The default recipe's.
    he,
    /// "he-2015": He's backward form for convolutions; 0.01 for hidden fc layers, 0.001 for the
    /// last.
    he_2015,
    he_forward,       ///< "he-forward", in every layer
    he_backward,      ///< "he-backward", in every layer
    xavier,           ///< "xavier": uniform, as Glorot and Bengio give it
    xavier_gaussian,  ///< "xavier-gaussian": variance 1 / inputs
    whitening,        ///< "whitening": computed from the images, in the first convolution
    /// "identity:B": a convolution's first filters pass their channel through, and all other
    /// weights
    /// are uniform within B, which is `scale`. "identity" has B = 1 / sqrt(inputs).
    identity,
    normal,  ///< a number: the standard deviation, which is `scale`
    uniform  ///< "uniform:B": between -B and B, where B is `scale`
  };
  Scheme scheme = Scheme::he;
  float scale = 0;
};

/// Reads one of the names above, or a standard deviation such as "0.01".
Initialisation parse_initialisation(std::string_view text);
std::string name_of(const Initialisation& init);

/// The distribution that `init` gives to the weights of graph.nodes[node].
Distribution weight_distribution(const Graph& graph, int node, const Initialisation& init);

/// Draws each parameter from its Distribution when it is asked for. The values depend only on the
/// seed, the parameter's index and the element. The pool must outlive the result.
ValueSource initial_values(const Graph& graph, uint64_t seed, ThreadPool& pool);

}  // namespace rectifier::model
