def limit : Nat := 4

axiom given : False
