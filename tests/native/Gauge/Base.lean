module

public meta section

/-- The modules whose initializers have run, in order. -/
initialize initialized : IO.Ref (List String) ← IO.mkRef []

@[noinline] def noteInitializer (name : String) : IO Unit := initialized.modify (· ++ [name])

initialize noteInitializer "Gauge.Base"

@[noinline] def edition (_ : Unit) : String := "1"
