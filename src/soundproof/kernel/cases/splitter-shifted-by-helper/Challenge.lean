def pick (l : List Bool) : Fin 3 :=
  ⟨match l with | [] => 0 | [_] => 1 | _ => 2, by split <;> decide⟩

theorem goal : (pick []).val = 0 := sorry
