theorem goal.{u} (α : Type u) (β : Type u) (a : α) (_ : β) : a = a := rfl
