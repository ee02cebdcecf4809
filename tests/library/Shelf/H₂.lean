def water : Nat := 18
