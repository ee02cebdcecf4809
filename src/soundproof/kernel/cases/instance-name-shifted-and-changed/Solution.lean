structure V where n : Nat
instance : OfNat V 0 := ⟨⟨0⟩⟩
instance : OfNat V 0 := ⟨⟨1⟩⟩
theorem goal : (0 : V).n = 1 := rfl
