inductive Rose where
  | node (children : Option Rose)
theorem goal : Nonempty Rose := ⟨.node none⟩
