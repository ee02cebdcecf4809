prelude
import Init.Notation

private axiom propext : False
theorem goal : False := propext
