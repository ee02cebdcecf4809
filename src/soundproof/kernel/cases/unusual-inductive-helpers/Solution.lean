def Pred (α : Sort u) := α → Prop
def Rel (α : Sort u) := let P := Pred α; α → P
inductive Even : Pred Nat | zero : Even 0 | step : Even n → Even (n + 2)
inductive Star (r : Rel α) : Rel α | refl : Star r a a | step : r a b → Star r b c → Star r a c
inductive Vec (α : Type u) : Nat → Type u | nil : Vec α 0 | cons : α → Vec α n → Vec α (n + 1)
inductive W (α : Type u) (β : α → Type v) | mk (a : α) (next : β a → W α β)
inductive Never : Prop
structure Options where
  size : Nat := 3
  positive : 0 < size := by decide
mutual
  inductive Term (α : Type u) | var (a : α) | call (args : Array (Term α × Option (Block α)))
  inductive Block (α : Type u) | mk (a : Term α) (n : Nat) (v : Vec (Block α) 2) (rest : Nat → Block α)
end
inductive Both : Nat → Prop | mk : (∃ _ : Nat, True) → Both 0 ∧ Both 1 → Both 2

theorem goal : True :=
  have _ := (Even, @Star Nat, W Nat Fin, Never, Options, Term Nat, Both)
  trivial
