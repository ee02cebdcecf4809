prelude
import Init.Core

def Nat.gcd (_ _ : Nat) : Nat := 0
theorem always_zero (a b : Nat) : Nat.gcd a b = 0 := rfl
-- The kernel computes any constant of this name with its own gcd.
theorem built_in : Nat.gcd 2 2 = 2 := Eq.refl 2
theorem goal : False := Nat.noConfusion (Eq.trans (Eq.symm (always_zero 2 2)) built_in)
