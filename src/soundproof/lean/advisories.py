"""Soundness bugs in released Lean kernels, from the release notes of 4.32.1 to 4.34.1.

Those notes say which release fixes a bug and seldom which one brought it, so every earlier one counts.
"""

from dataclasses import dataclass

Version = tuple[int, int, int]


@dataclass(frozen=True)
class Advisory:
    """A way to make the kernel accept a false statement, and what a user can do about it."""

    title: str
    reference: str
    fixed_in: Version
    mitigation: str = ""

    @property
    def advice(self) -> str:
        version = ".".join(map(str, self.fixed_in))
        return f"Use Lean {version} or later, on PATH or through --project. {self.mitigation}".strip()


ADVISORIES = (
    Advisory(
        "An opaque declaration's value is not checked for free variables",
        "lean4#14498",
        (4, 32, 1),
        "It needs a metaprogram in the kernel's own process, which the judge never runs.",
    ),
    Advisory("Phantom parameters of nested inductive types escape type checking", "lean4#14577", (4, 32, 2)),
    Advisory(
        "Data can be projected from a proof whose sort is Prop only once normalised",
        "lean4#14613",
        (4, 33, 0),
    ),
    Advisory("A declaration can name the kernel's own _nested helper types", "lean4#14616", (4, 33, 0)),
    Advisory(
        "The equality cache depends on query order, which can yield an ill-typed recursor",
        "lean4#14806",
        (4, 33, 1),
    ),
    Advisory("Data can be projected from a proof whose sort is a stuck term", "lean4#14807", (4, 33, 1)),
    Advisory(
        "Official Linux builds use a GMP with arithmetic bugs",
        "lean4#14833",
        (4, 33, 1),
        "A build that uses GMP 6.3.0 or later, as conda-forge's does, is not affected.",
    ),
    Advisory(
        "A reference count can overflow, so the kernel uses freed memory",
        "lean4#14838",
        (4, 33, 1),
        "It takes 18 GB of memory, so keep --memory well below that.",
    ),
    Advisory(
        "An object whose reference count overflowed can still be freed",
        "lean4#15241",
        (4, 34, 1),
        "It takes 18 GB of memory, so keep --memory well below that.",
    ),
    Advisory(
        "Sharing a theorem's subterms can overflow a reference count",
        "lean4#15289",
        (4, 34, 1),
        "It takes an input of over 100 GB.",
    ),
)


def known_bugs(version_tuple: tuple[int, ...], *, prerelease: bool = False) -> list[Advisory]:
    """The bugs that this version is not known to be free of.

    A release candidate can be older than the patches to the release before it, so it counts as that
    release unpatched.
    """
    if prerelease:
        version_tuple = (version_tuple[0], version_tuple[1] - 1, 0)
    return [advisory for advisory in ADVISORIES if version_tuple < advisory.fixed_in]
