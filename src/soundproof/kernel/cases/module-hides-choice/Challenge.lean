module

public theorem goal (p : Prop) : p ∨ ¬p := sorry
