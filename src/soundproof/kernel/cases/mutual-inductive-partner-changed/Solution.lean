mutual
inductive Even : Nat → Prop where
  | zero : Even 0
  | succ : Odd n → Even (n + 1)
inductive Odd : Nat → Prop where
  | succ : Even n → Even n → Odd (n + 1)
end

theorem goal : Even 2 := .succ (.succ .zero .zero)
