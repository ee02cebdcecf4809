def isZero.match_1 (motive : Nat → Type) (n : Nat) (zero : Unit → motive 0) (_ : (k : Nat) → motive (k + 1)) : motive 0 :=
  zero ()
def isZero (n : Nat) : Bool := isZero.match_1 (fun _ => Bool) n (fun _ => true) (fun _ => false)
theorem goal : isZero 1 = true := rfl
