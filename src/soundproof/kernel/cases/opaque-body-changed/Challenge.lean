opaque secret : Nat := 7
theorem goal : secret ≤ secret := sorry
