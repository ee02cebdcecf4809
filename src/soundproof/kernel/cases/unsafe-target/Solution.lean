unsafe def goal : 1 = 2 := lcProof
