inductive Rose where
  | node (children : List Rose)
theorem goal : Nonempty Rose := sorry
