module

@[expose] public section

namespace Quarry

def double : Nat → Nat
  | 0 => 0
  | n + 1 => double n + 2

/-- Its proof is `rfl`, so `dsimp` may use it. -/
@[simp] theorem double_zero : double 0 = 0 := rfl

theorem double_eq : ∀ n, double n = 2 * n
  | 0
  | 1 => rfl
  | n + 2 => by rw [double, double_eq (n + 1)]; omega

private theorem hidden (n : Nat) : n ≤ double n := by rw [double_eq]; omega

open Nat in
set_option maxRecDepth 100 in
protected theorem wrapped (n : Nat) : n < succ (double n) := lt_succ_of_le (hidden n)

theorem both : True ∧ 1 = 1 where
  left := trivial
  right := rfl

theorem down (n : Nat) : n - n = 0 := if h : n = 0 then by omega else by have := down (n - 1); omega
termination_by n

theorem helped : 2 = 2 := two
where two : 2 = 2 := rfl

theorem classical (p : Prop) : p ∨ ¬p := by exact Classical.em p

mutual
theorem even : ∀ n : Nat, n = n | 0 => rfl | n + 1 => congrArg Nat.succ (odd n)
theorem odd : ∀ n : Nat, n = n | 0 => rfl | n + 1 => congrArg Nat.succ (even n)
end

theorem _root_.outside (f : Nat → Nat) : f (double 0) = f 0 ∧ 2 = 2 :=
  ⟨by dsimp only [double_zero], helped.two⟩
