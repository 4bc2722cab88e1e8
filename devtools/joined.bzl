"""Compiles sources several at a time, which is about three times as quick.

Most of a compiler's time goes on library headers, and a joined file reads them once. It needs what
clang-tidy already does: that file-local names differ within a folder.
"""

_SOURCES_IN_A_PART = 8

def joined(name, srcs):
    """Joins the .cc files among `srcs`. Messages and debuggers still name the originals.

    Args:
      name: that of the target that is to compile them.
      srcs: files of this package, none of which includes itself again, as Highway's sources do.

    Returns:
      What to give that target in place of `srcs`.
    """
    sources = sorted([src for src in srcs if src.endswith(".cc")])
    count = (len(sources) + _SOURCES_IN_A_PART - 1) // _SOURCES_IN_A_PART
    parts = ["{}.part{}.cc".format(name, i) for i in range(count)]
    for i, part in enumerate(parts):
        native.genrule(
            name = part.removesuffix(".cc"),
            srcs = sources[i * len(sources) // count:(i + 1) * len(sources) // count],
            outs = [part],
            cmd = """for src in $(SRCS); do echo "#line 1 \\"$$src\\"" && cat $$src; done >$@""",
        )
    return parts + [src for src in srcs if not src.endswith(".cc")]
