inductive Coin where
  | tails | heads
theorem goal : Coin.rec (motive := fun _ => Nat) 0 1 .tails = 0 := rfl
