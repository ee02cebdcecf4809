opaque secret : Nat := 7
theorem goal : secret ≤ secret := Nat.le_refl _
