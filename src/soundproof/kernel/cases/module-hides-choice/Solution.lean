module

public theorem goal (p : Prop) : p ∨ ¬p := Classical.em p
