structure V where n : Nat
instance : OfNat V 1 := ⟨⟨1⟩⟩
instance : OfNat V 0 := ⟨⟨0⟩⟩
theorem goal : (0 : V).n = 0 := rfl
