def isZero : Nat → Bool
  | 0 => true
  | _ + 1 => false
theorem goal : isZero 1 = true := sorry
