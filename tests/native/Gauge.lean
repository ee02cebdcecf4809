module

public import Gauge.Between
public import Gauge.Foreign
public meta import Lean.Elab.Tactic.Basic

public meta section

open Lean Elab Tactic

initialize noteInitializer "Gauge"

/-- The start of a closure, as `lean.h` lays it out. -/
structure Closure where
  code : USize
  arity : UInt16
  captured : UInt16

/-- The interpreter's closures capture its own state, even where the function captures nothing. -/
@[noinline] unsafe def howMade (function : Unit → String) : String :=
  if (unsafeCast function : Closure).captured == 0 then "native" else "interpreted"

elab "gauge" : tactic => do
  throwError "|{unsafe howMade edition}|{edition ()}|{" ".intercalate (← initialized.get)}|"

elab "settle" : tactic => do evalTactic (← `(tactic| trivial))
