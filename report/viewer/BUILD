package(default_visibility = ["//report:__pkg__"])

# They make one module, in this order.
SCRIPTS = [
    "@layout//:dagre.js",
    "dom.js",
    "units.js",
    "plan.js",
    "colours.js",
    "groups.js",
    "layout.js",
    "graph_view.js",
    "chart.js",
    "timeline_view.js",
    "arena_view.js",
    "times_view.js",
    "details.js",
    "search.js",
    "viewer.js",
]

# The page as a raw string literal of C++.
genrule(
    name = "page",
    srcs = SCRIPTS + [
        "page.html",
        "page.css",
    ],
    outs = ["page.inc"],
    cmd = """(
        printf 'R"plait_page('
        cat $(location page.html)
        echo '<style>' && cat $(location page.css) && echo '</style>'
        echo '<script type="module">' && cat {} && echo '</script>'
        echo ')plait_page"'
    ) >$@""".format(" ".join(["$(location {})".format(script) for script in SCRIPTS])),
)

cc_library(
    name = "viewer",
    textual_hdrs = ["page.inc"],
)
