#pragma once

#include <string_view>

namespace rectifier::report {

constexpr std::string_view style_sheet = R"css(
:root { color-scheme: light dark; --page: #f5f6f8; --card: #fff; --ink: #1c2430; --faint: #5b6675;
  --rule: #e1e5ea; --blue: #1f6fc4; --orange: #c05108; --green: #23815a; --grey: #8a95a3;
  --purple: #8a45b8; }
@media (prefers-color-scheme: dark) { :root { --page: #14181e; --card: #1d232b; --ink: #e6eaef;
  --faint: #9aa5b3; --rule: #323b46; --blue: #66aaf0; --orange: #f59b4f; --green: #5cc794;
  --purple: #c792ea; } }
/* Pictures come in sixes, so that these leave no row half full. */
:root { --cards: 2; --matches: 3; }
@media (min-width: 34rem) { :root { --cards: 3; } }
@media (min-width: 44rem) { :root { --matches: 6; } }
@media (min-width: 56rem) { :root { --cards: 6; } }
* { box-sizing: border-box; }
body { max-width: 70rem; margin: 0 auto; padding: 1.5rem clamp(.6rem, 3vw, 1.5rem) 3rem;
  background: var(--page); color: var(--ink); font: 15px/1.5 system-ui, sans-serif; }
h1 { margin: 0 0 .3rem; font-size: 1.7rem; line-height: 1.2; }
h2 { margin: 2.2rem 0 .1rem; font-size: 1.2rem; }
h3 { margin: .8rem 0 0; font-size: 1rem; }
h1, p, dt, dd, figcaption, pre { overflow-wrap: anywhere; }
p { max-width: 56rem; margin: .1rem 0; color: var(--faint); }
pre { margin: .5rem 0 0; font-size: .85rem; white-space: pre-wrap; }
nav { display: flex; flex-wrap: wrap; gap: .1rem 1.1rem; font-size: .9rem; }
a { color: var(--blue); text-decoration: none; }
a:hover { text-decoration: underline; }
.blue { color: var(--blue); } .orange { color: var(--orange); }
.green { color: var(--green); } .purple { color: var(--purple); }
.grey { color: var(--grey); }
.name { display: block; overflow: hidden; white-space: nowrap; text-overflow: ellipsis;
  text-align: left; }
.whole { white-space: nowrap; }

.card, .tiles > div, .warning { min-width: 0; margin: .8rem 0; padding: .7rem clamp(.6rem, 2vw, 1rem);
  background: var(--card); border: 1px solid var(--rule); border-radius: 8px; }
.warning { max-width: none; border-left: 4px solid var(--orange); color: inherit; }
.tiles, .columns, .examples { display: grid; gap: .8rem; margin: .8rem 0; }
.tiles > div, .columns > *, .examples > * { margin: 0; }
.tiles { display: flex; flex-wrap: wrap; }
.tiles > div { flex: 1 1 calc(100% / var(--cards) - .8rem); }
.tiles dt, .tiles dd { margin: 0; color: var(--faint); font-size: .82rem; }
.tiles dt + dd { color: inherit; font-size: 1.5rem; font-weight: 600; line-height: 1.35; }
.columns { grid-template-columns: repeat(auto-fit, minmax(min(25rem, 100%), 1fr)); }
.facts { display: grid; grid-template-columns: fit-content(35%) 1fr; gap: .15rem 1rem;
  margin: .4rem 0 0; font-size: .88rem; }
.facts dt { color: var(--faint); }
.facts dd { margin: 0; }
summary { cursor: pointer; font-weight: 600; }
figcaption { display: flex; flex-wrap: wrap; gap: 0 1rem; align-items: baseline; }
figcaption b { margin-right: auto; font-weight: 600; }
figcaption span { font-size: .82rem; }
figcaption i { display: inline-block; width: 1.1em; margin-right: .35em; border-top: 2px solid;
  vertical-align: middle; }
figcaption .dashed i { border-top-style: dotted; }

svg { display: block; width: 100%; overflow: visible; font-size: 11.5px; font-weight: 400; }
svg text { fill: var(--faint); }
svg line { stroke: var(--rule); }
svg rect, svg circle, svg polygon { fill: currentColor; }
svg rect { opacity: .7; }
svg polygon { opacity: .18; }
svg polyline { fill: none; stroke: currentColor; stroke-width: 2; stroke-linejoin: round;
  vector-effect: non-scaling-stroke; }
svg .dashed polyline { stroke-width: 1.5; stroke-dasharray: 3 3; }
svg .zero, svg .mark { stroke: var(--grey); }
svg .mark { stroke-dasharray: 3 4; }
svg .range { stroke: var(--ink); }
.plot { padding: 20px 22px 38px 46px; }

.scroll { overflow-x: auto; }
.scroll, .axis { container-type: inline-size; }
table { width: 100%; margin-top: .4rem; border-collapse: collapse; font-size: .88rem;
  font-variant-numeric: tabular-nums; }
th, td { padding: .2rem .5rem; text-align: right; white-space: nowrap; }
th { color: var(--faint); font-weight: 400; vertical-align: bottom; }
td { border-top: 1px solid var(--rule); }
th:first-child, td:first-child, .pairs :is(th, td):nth-child(2) { padding-left: 0; text-align: left; }
th:last-child, td:last-child { padding-right: 0; }
td .name { max-width: 40cqw; }
.best { font-weight: 700; }
.bars td { padding-block: 0; border: 0; }
.bars :is(th, td):nth-child(2) { width: 100%; padding-inline: 1rem; }
.bars td .name { width: max-content; max-width: min(16rem, 30cqw); }
.pairs td:nth-child(-n+2) { width: 50%; max-width: 0; }
@container (max-width: 13rem) { .minor { display: none; } }
@container (max-width: 28rem) {
  .bars :is(th, td):nth-child(n+4) { display: none; }
  :is(.bars, .pairs) .name { display: -webkit-box; -webkit-box-orient: vertical;
    -webkit-line-clamp: 2; font-size: 12px; line-height: 13px; white-space: normal;
    overflow-wrap: anywhere; }
}

.matrix { width: auto; margin-inline: auto; font-size: clamp(.6rem, 2.8cqw, .8rem); }
.matrix th, .matrix td { padding: 0; border: 0; text-align: center; }
.matrix td { min-width: var(--cell); height: min(var(--cell), 2rem); border: 1px solid var(--card);
  background: color-mix(in srgb, var(--orange) var(--heat, 0%), var(--page)); }
.matrix td.right { background: color-mix(in srgb, var(--blue) var(--heat, 0%), var(--page)); }
.matrix th .name { color: var(--ink); }
.matrix tbody th { padding-right: .4rem; text-align: right; vertical-align: middle; }
.matrix tbody .name { max-width: min(10rem, 22cqw); margin-left: auto; text-align: right; }
.matrix thead .name { max-height: 7rem; margin: 0 auto .3rem; writing-mode: vertical-lr;
  text-orientation: sideways; rotate: 180deg; }
.matrix.few { font-size: .88rem; }
.matrix.few thead .name { max-width: var(--cell); writing-mode: initial; rotate: none;
  text-align: center; }

img, .missing { display: block; width: 100%; aspect-ratio: 1; border-radius: 4px;
  background: var(--page); object-fit: contain; }
.png { image-rendering: pixelated; }
.missing { display: grid; place-items: center; color: var(--faint); text-align: center; }
.examples { grid-template-columns: repeat(var(--cards), 1fr); font-size: .8rem; }
.examples .card { padding: .5rem; }
.examples b { display: block; margin: .3rem 0 .2rem; font-size: .88rem; font-weight: 600; }
.guess { display: flex; gap: .4rem; justify-content: space-between; margin-top: 2px;
  padding: 0 .3rem; font-variant-numeric: tabular-nums; --bar: var(--grey);
  background: linear-gradient(to right,
    color-mix(in srgb, var(--bar) 42%, var(--page)) var(--share), var(--page) 0); }
.guess span { flex: none; }
.guess.right { --bar: var(--blue); font-weight: 600; }
.guess.wrong { --bar: var(--orange); }
.file { margin-top: .25rem; color: var(--faint); font-size: .72rem; }
.query { display: grid; grid-template-columns: calc(100% / (var(--matches) + 1)) 1fr; gap: clamp(.5rem, 2vw, 1rem);
  font-size: .78rem; }
.query div { min-width: 0; }
.query > :first-child { font-weight: 600; }
.matches { display: grid; grid-template-columns: repeat(var(--matches), 1fr);
  gap: .5rem; padding-left: clamp(.5rem, 2vw, 1rem); border-left: 1px solid var(--rule); }
.matches span { color: var(--faint); }
.stranger .name { color: var(--orange); }
.stranger img { outline: 2px solid var(--orange); outline-offset: -1px; }
.filters { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(3.2rem, 10%), 1fr));
  gap: 6px; margin: .4rem 0 .2rem; }
.filters img { border-radius: 0; }
@media print { .card { break-inside: avoid; } * { print-color-adjust: exact; } }
)css";

}  // namespace rectifier::report
