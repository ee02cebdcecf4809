def helper (l : List Bool) : Nat := match l with | [] => 5 | [_] => 6 | _ => 7

def pick (l : List Bool) : Fin 3 :=
  ⟨match l with | [] => 0 | [_] => 1 | _ => 2, by split <;> decide⟩

theorem goal : (pick []).val = 0 := rfl
