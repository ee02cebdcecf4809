/-! Stand-ins for the real numbers and sets, under Mathlib's names. -/

opaque Reals : NonemptyType.{0}
def Real := Reals.type
instance : Nonempty Real := Reals.property
noncomputable opaque Real.ofNat : Nat → Real
noncomputable opaque Real.mul : Real → Real → Real
noncomputable instance : Mul Real := ⟨Real.mul⟩

def Set (α : Type) := α → Prop
def setOf {α : Type} (p : α → Prop) : Set α := p
def IsLeast {α : Type} [LE α] (s : Set α) (a : α) := s a ∧ ∀ b, s b → a ≤ b
