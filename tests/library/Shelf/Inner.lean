module

public theorem inner_fact : 1 = 1 := rfl

public def innerValue : Nat := 1
