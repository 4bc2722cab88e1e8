"""Rules that compile their sources several at a time, which is about three times as quick.

Most of a compiler's time goes on library headers, and a joined file reads them once. Messages and
debuggers still name the originals. File-local names must differ within a folder, as clang-tidy
already needs.

Two kinds of source are never joined: Highway's, which include themselves, and the code that every
run goes through, since GCC inlines less in a larger file. A rule's `apart` lists any that it has.
"""

_SOURCES_IN_A_PART = 8

def _join(name, srcs, apart):
    sources = sorted([src for src in srcs if src.endswith(".cc") and src not in apart])
    count = (len(sources) + _SOURCES_IN_A_PART - 1) // _SOURCES_IN_A_PART
    parts = ["{}.part{}.cc".format(name, i) for i in range(count)]
    for i, part in enumerate(parts):
        native.genrule(
            name = part.removesuffix(".cc"),
            srcs = sources[i * len(sources) // count:(i + 1) * len(sources) // count],
            outs = [part],
            cmd = """for src in $(SRCS); do echo "#line 1 \\"$$src\\"" && cat $$src; done >$@""",
        )
    return parts + [src for src in srcs if src not in sources]

def joined_cc_library(name, srcs, apart = [], **attributes):
    native.cc_library(name = name, srcs = _join(name, srcs, apart), **attributes)

def joined_cc_binary(name, srcs, apart = [], **attributes):
    native.cc_binary(name = name, srcs = _join(name, srcs, apart), **attributes)

def joined_cc_test(name, srcs, **attributes):
    native.cc_test(name = name, srcs = _join(name, srcs, []), **attributes)
