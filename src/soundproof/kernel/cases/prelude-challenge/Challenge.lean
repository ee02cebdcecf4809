prelude
import Init.Core

def twice (n : Nat) : Nat := Nat.add n n
theorem goal : twice 2 = 4 := sorry
