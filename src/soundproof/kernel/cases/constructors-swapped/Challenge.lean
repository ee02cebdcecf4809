inductive Coin where
  | heads | tails
theorem goal : Coin.rec (motive := fun _ => Nat) 0 1 .tails = 0 := sorry
