def helper : Nat → Nat
  | 0 => 1
  | n + 1 => n
def isZero : Nat → Bool
  | 0 => true
  | _ + 1 => false
theorem goal : isZero 0 = true := rfl
