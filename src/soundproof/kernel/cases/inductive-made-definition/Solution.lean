def Never : Prop := True
theorem goal : Never := trivial
