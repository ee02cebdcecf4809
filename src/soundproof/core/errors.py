"""Failures that are not an attempt's fault. An attempt's own faults are verdicts, never exceptions."""


class SoundproofError(Exception):
    """The root of every error that Soundproof raises on purpose."""


class InputError(SoundproofError):
    """A file, row, option or project that the user must mend. Commands exit with status 2."""


class SetupError(SoundproofError):
    """This machine cannot grade: no toolchain, no compiler or no sandbox. Commands exit with status 3."""
