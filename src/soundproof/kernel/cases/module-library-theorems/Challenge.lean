module

public theorem goal (a b : List Nat) : (a ++ b).length = b.length + a.length := sorry
