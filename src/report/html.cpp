#include "report/html.h"

#include <fmt/format.h>

namespace rectifier::report {
namespace {

constexpr std::string_view style = R"css(
:root { color-scheme: light dark; --page: #f6f7f9; --card: #fff; --ink: #1c2430; --faint: #5b6675;
  --rule: #e1e5ea; --s0: #1f6fc4; --s1: #d1600a; --s2: #2b8a5e; }
@media (prefers-color-scheme: dark) { :root { --page: #14181e; --card: #1d232b; --ink: #e6eaef;
  --faint: #9aa5b3; --rule: #323b46; --s0: #66aaf0; --s1: #f59b4f; --s2: #5cc794; } }
body { max-width: 64rem; margin: 0 auto; padding: 1.5rem 1rem; background: var(--page);
  color: var(--ink); font: 15px/1.5 system-ui, sans-serif; }
h1 { margin: 0; font-size: 1.6rem; }
h1, p { overflow-wrap: anywhere; }
h1 + p { margin: .2rem 0 0; color: var(--faint); }
.tiles, .charts { display: grid; gap: .8rem; margin: 1.2rem 0; }
.tiles { grid-template-columns: repeat(auto-fit, minmax(9rem, 1fr)); }
.charts { grid-template-columns: repeat(auto-fit, minmax(min(24rem, 100%), 1fr)); }
.tiles div, figure, details, .warning { margin: 0; padding: .7rem 1rem; background: var(--card);
  border: 1px solid var(--rule); border-radius: 8px; }
.tiles div { display: flex; flex-direction: column; justify-content: space-between; }
.tiles dt { color: var(--faint); font-size: .85rem; }
.tiles dd { margin: 0; font-size: 1.45rem; font-weight: 600; }
details, .warning { margin: .8rem 0; overflow-x: auto; }
.warning { border-left: 4px solid var(--s1); }
summary { cursor: pointer; font-weight: 600; }
figcaption { display: flex; flex-wrap: wrap; gap: 0 1rem; align-items: baseline; }
figcaption b { margin-right: auto; }
figcaption span { font-size: .85rem; }
svg { display: block; width: 100%; font-size: 12px; }
svg text { fill: var(--faint); }
svg line { stroke: var(--rule); }
svg .mark { stroke: var(--faint); stroke-dasharray: 3 4; }
svg polyline { fill: none; stroke: currentColor; stroke-width: 2; stroke-linejoin: round; }
svg circle { fill: currentColor; }
.s0 { color: var(--s0); } .s1 { color: var(--s1); } .s2 { color: var(--s2); }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .2rem .6rem; text-align: right; border-bottom: 1px solid var(--rule); }
.best { font-weight: 700; }
)css";

}  // namespace

std::string escape(std::string_view text) {
  std::string result;
  for (const char letter : text) {
    const bool special = std::string_view("&<>\"'").find(letter) != std::string_view::npos;
    result += special ? fmt::format("&#{};", int{letter}) : std::string(1, letter);
  }
  return result;
}

std::string page(std::string_view title, std::string_view body) {
  return fmt::format(R"html(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{}</title>
<style>{}</style>
</head>
<body>
{}</body>
</html>
)html",
                     escape(title), style, body);
}

}  // namespace rectifier::report
