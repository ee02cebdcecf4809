import Lean

/-! A gap's statement as JSON, so that it leaves the sketch's fork as data and never as Lean text. -/

open Lean

namespace Worker.Gaps

def nameToJson (name : Name) : Json :=
  .arr <| name.components.toArray.map fun | .num _ n => toJson n | .str _ s => toJson s | _ => .null

def nameOfJson (json : Json) : Except String Name := do
  (← json.getArr?).foldlM (init := .anonymous) fun name part =>
    (Name.str name <$> part.getStr?) <|> (Name.num name <$> part.getNat?)

def levelToJson : Level → Json
  | .succ a => .arr #["succ", levelToJson a]
  | .max a b => .arr #["max", levelToJson a, levelToJson b]
  | .imax a b => .arr #["imax", levelToJson a, levelToJson b]
  | .param name => .arr #["param", nameToJson name]
  | _ => .arr #[]

partial def levelOfJson (json : Json) : Except String Level := do
  match (← json.getArr?).toList with
  | [.str "succ", a] => return .succ (← levelOfJson a)
  | [.str "max", a, b] => return .max (← levelOfJson a) (← levelOfJson b)
  | [.str "imax", a, b] => return .imax (← levelOfJson a) (← levelOfJson b)
  | [.str "param", name] => return .param (← nameOfJson name)
  | _ => return .zero

/-- Without `named`, statements that differ only in the names of their binders come out the same. -/
def termToJson (named : Bool) : Expr → Json
  | .bvar i => .arr #["var", toJson i]
  | .sort u => .arr #["sort", levelToJson u]
  | .const name us => .arr #["const", nameToJson name, .arr (us.toArray.map levelToJson)]
  | .app f a => .arr #["app", termToJson named f, termToJson named a]
  | .lam n t b i => .arr #["fun", label n, termToJson named t, termToJson named b, style i]
  | .forallE n t b i => .arr #["all", label n, termToJson named t, termToJson named b, style i]
  | .letE n t v b _ => .arr #["let", label n, termToJson named t, termToJson named v, termToJson named b]
  | .lit (.natVal n) => .arr #["nat", toJson n]
  | .lit (.strVal s) => .arr #["text", toJson s]
  | .proj name i e => .arr #["proj", nameToJson name, toJson i, termToJson named e]
  | .mdata _ e => termToJson named e
  | _ => .null
where
  label (name : Name) : Json := if named && !name.hasMacroScopes then name.toString (escape := false) else ""
  style (info : BinderInfo) : Json := if info.isInstImplicit then "[" else if info.isExplicit then "(" else "{"

partial def termOfJson (json : Json) : Except String Expr := do
  match (← json.getArr?).toList with
  | [.str "var", i] => if (← i.getNat?) < 100000 then return .bvar (← i.getNat?) else throw "too deep"
  | [.str "sort", u] => return .sort (← levelOfJson u)
  | [.str "const", name, .arr us] => return .const (← nameOfJson name) (← us.toList.mapM levelOfJson)
  | [.str "app", f, a] => return .app (← termOfJson f) (← termOfJson a)
  | [.str "fun", .str n, t, b, .str i] => return .lam (label n) (← termOfJson t) (← termOfJson b) (style i)
  | [.str "all", .str n, t, b, .str i] => return .forallE (label n) (← termOfJson t) (← termOfJson b) (style i)
  | [.str "let", .str n, t, v, b] => return .letE (label n) (← termOfJson t) (← termOfJson v) (← termOfJson b) false
  | [.str "nat", n] => return mkRawNatLit (← n.getNat?)
  | [.str "text", .str s] => return mkStrLit s
  | [.str "proj", name, i, e] => return .proj (← nameOfJson name) (← i.getNat?) (← termOfJson e)
  | _ => throw "it is not a term"
where
  label (text : String) : Name :=
    if !text.isEmpty && text.all isIdRest then .mkSimple text else addMacroScope `Submission `x 0
  style (text : String) : BinderInfo := if text == "[" then .instImplicit else if text == "(" then .default else .implicit

end Worker.Gaps
