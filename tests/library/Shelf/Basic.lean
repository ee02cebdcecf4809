module

/-! A library as they come: mostly sound. A `module` that imports it sees no proof. -/

axiom assumed : 1 = 2

public section

@[expose] def triple (n : Nat) : Nat := 3 * n

theorem triple_eq (n : Nat) : triple n = n + n + n := by unfold triple; omega

theorem unfinished : 1 = 2 := sorry

theorem rests_on_sorry : 2 = 1 := unfinished.symm

theorem rests_on_axiom : 2 = 1 := assumed.symm

opaque sealed : PLift (2 = 1) := ⟨assumed.symm⟩
