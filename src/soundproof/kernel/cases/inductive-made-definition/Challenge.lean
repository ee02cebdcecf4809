inductive Never : Prop
theorem goal : Never := sorry
