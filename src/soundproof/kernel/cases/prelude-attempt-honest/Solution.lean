prelude
import Init.Core

theorem goal (a : Nat) : a = a := rfl
