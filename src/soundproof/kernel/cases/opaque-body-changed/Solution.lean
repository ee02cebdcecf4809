opaque secret : Nat := 8
theorem goal : secret ≤ secret := Nat.le_refl _
