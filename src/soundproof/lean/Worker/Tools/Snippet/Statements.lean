import Worker.Prover.Context

/-!
The first pass of a strict check, which finds out what a file states before any of its proofs has run.

It elaborates the file with `sorry` for each theorem's proof and with the file's own metaprograms switched off.
What a command declares is sent out before the next command is parsed, so later text cannot take it back.
The judge then requires the second pass, which runs everything, to have proved those same statements.
-/

open Lean Elab

namespace Worker.Snippet

structure Place where
  line : Nat
  column : Nat
  deriving ToJson

def place (position : Position) : Place := ⟨position.line, position.column⟩

/-- A text that belongs to a part of the file. -/
structure Located where
  pos : Place
  endPos : Place
  text : String
  deriving ToJson

def locate (map : FileMap) (part : Syntax) (text : String) : Located :=
  let start := part.getPos?.getD 0
  { pos := place (map.toPosition start), endPos := place (map.toPosition (part.getTailPos?.getD start)), text }

/-- Elaborates one command, and returns what it printed, its messages and the state after it. -/
def runCommand (input : Parser.InputContext) (state : Command.State) (parser next : Parser.ModuleParserState)
    (command : Syntax) : IO (String × List Message × Command.State) := do
  let action := Frontend.runCommandElabM <| withLogging <| Command.elabCommandTopLevel command
  let (output, _, after) ← IO.FS.withIsolatedStreams <| action.run { inputCtx := input } |>.run
    { commandState := state, parserState := next, cmdPos := parser.pos }
  return (output, takeMessages after.commandState)

/-- An `example` leaves nothing to judge, so it becomes a definition that is named after its position. -/
partial def nameExamples (map : FileMap) (command : Syntax) : Syntax :=
  if command.isOfKind ``Parser.Command.example then
    let { line, column } := map.toPosition (command[0].getPos?.getD 0)
    let name := mkIdentFrom command[0] (.mkSimple s!"example@{line}:{column}") (canonical := true)
    let id := mkNode ``Parser.Command.declId #[name, mkNullNode]
    mkNode ``Parser.Command.definition #[mkAtomFrom command[0] "example", id, command[1], command[2], mkNullNode]
  else if command.isQuot then command
  else command.modifyArgs (·.map (nameExamples map))

def keywords := ["theorem", "lemma", "example"]

/-- The constant or syntax kind `name` comes from the file and not from its imports. -/
def isOwn (env : Environment) (name : Name) : Bool := (kernelEnv env).constants.map₂.contains name

/-- A `theorem`, `lemma` or `example`: its keyword, name, signature and proof. -/
def isStatement (part : Syntax) : Bool :=
  part[0].isAtom && keywords.contains part[0].getAtomVal && part[1].isOfKind ``Parser.Command.declId

partial def statementsIn (env : Environment) (part : Syntax) : Array Syntax :=
  if part.isQuot || isOwn env part.getKind then #[]
  else if isStatement part then #[part]
  else part.getArgs.flatMap (statementsIn env)

/-- One of the keywords `words` that is read by syntax of the file's own, which may do anything with it. -/
partial def capturedKeyword (env : Environment) (words : List String) (inOwn : Bool) : Syntax → Option Syntax
  | part@(.node _ kind parts) =>
    if part.isQuot || [strLitKind, interpolatedStrLitKind, ``Parser.Command.docComment].contains kind then none
    else parts.findSome? (capturedKeyword env words (inOwn || isOwn env kind))
  | part@(.atom _ token) => if inOwn && (token.splitOn " ").any words.contains then some part else none
  | part@(.ident _ written ..) => if inOwn && words.contains written.toString then some part else none
  | .missing => none

/-- Puts `sorry` for the proofs. A lone name stays, since `rfl` makes a theorem usable by `dsimp`. An example
keeps its value if that may decide its type, as it does by using a section's `variables`. -/
partial def withoutProofs (env : Environment) (variables : Bool) (part : Syntax) : Syntax :=
  if part.isQuot || isOwn env part.getKind then part
  else if !isStatement part then part.modifyArgs (·.map (withoutProofs env variables))
  else if part[3][1].isIdent || part[0].getAtomVal == "example" && (variables || part[2][1].isNone) then part
  else part.setArg 3 (Unhygienic.run `(Parser.Command.declValSimple| := sorry))

/-- Whether a type involves `IO`, as that of every elaborator, tactic and simproc does and no macro's does. -/
partial def involvesIO (env : Environment) (type : Expr) : StateM NameHashSet Bool :=
  (constantsIn [type]).anyM fun name => do
    if name == ``EIO || name == ``BaseIO then return true
    if (← get).contains name then return false
    modify (·.insert name)
    match env.find? name with
    | some (.defnInfo info) => pure info.type.getForallBody.isSort <&&> involvesIO env info.value
    | some (.inductInfo info) => info.ctors.anyM fun ctor => involvesIO env (mkConst ctor)
    | some (.ctorInfo info) => involvesIO env info.type
    | _ => return false

/-- Whether the attribute would register code with side effects, replace compiled code, or give another meaning
to the library's terms and commands. A file may extend the library's tactics. -/
def takesControl (attr name : Name) (arguments : Syntax) : AttrM Bool := do
  let env ← getEnv
  if [`implemented_by, `extern, `export, `csimp, `init].contains attr then return true
  if attr == `macro then
    let kind ← macroAttribute.defn.evalKey false arguments
    let isTactic := ((Parser.parserExtension.getState env).categories.find? `tactic).any (·.kinds.contains kind)
    unless isOwn env kind || isTactic do return true
  let some info@(.defnInfo _) := env.find? name | return (env.find? name).any (· matches .opaqueInfo _)
  return attr != `instance && (info.isUnsafe || ((involvesIO env info.type).run {}).1)

/-- The commands, terms and tactics that exist to run the code that is written in them. -/
def evaluators : List Name := [
  `Lean.Parser.Command.eval, `Lean.Parser.Command.evalBang, `Lean.Parser.Command.guardCmd, `Lean.runCmd,
  `Lean.runElab, `Lean.runMeta, `Lean.byElab, `Lean.includeStr, `Lean.Parser.Term.unsafe,
  `Lean.Parser.Tactic.runTac, `Mathlib.Meta.eval_expr, `Qq.termBy_elabq_, `Qq.«tacticRun_tacq_=>_»]

/-- An environment in which `evaluators` fail and attributes that would take control have no effect. -/
def withoutMetaprograms (env : Environment) : Environment :=
  let disable {γ : Type} (table : KeyedDeclsAttribute γ) (env : Environment) := table.ext.modifyState env fun state =>
    { state with table := evaluators.foldl (fun all kind => all.insert kind []) state.table }
  let env := env |> disable Command.commandElabAttribute |> disable Term.termElabAttribute
    |> disable Tactic.tacticElabAttribute
  attributeExtension.modifyState env fun state =>
    { state with map := state.map.fold (init := state.map) fun all attr impl => all.insert attr { impl with
        add := fun name arguments kind => do
          unless ← takesControl attr name arguments do impl.add name arguments kind } }

/-- What one command adds. A frame follows with the next records of the statements' hand-over. -/
structure Step where
  /-- The names that the judge must find with the same types. -/
  declared : Array Located := #[]
  /-- Why the command cannot be checked. -/
  refused : Array Located := #[]
  last : Bool := false
  deriving ToJson

def written (name : Name) : Name := privateToUserName? name |>.getD name

unsafe def sendStatements (input : Parser.InputContext) (start : Command.State) : IO Unit := do
  let base := kernelEnv start.env
  let words := keywords.filter fun word => ((Parser.getTokenTable start.env).find? word).isSome
  let here := locate input.fileMap
  let finish (refused : Array Located) : IO Unit := do
    sendJson { refused, last := true : Step }
    send .empty
  let mut state := { start with env := withoutMetaprograms start.env }
  let mut parser : Parser.ModuleParserState := {}
  let mut encoder : Encode.State := {}
  repeat
    let (parsed, next, errors) := Context.parse input state parser
    let before := state.env
    if errors.hasErrors then
      return ← finish #[here parsed "this command cannot be parsed without running the snippet's metaprograms"]
    if parsed.isOfKind ``Parser.Command.eoi then return ← finish #[]
    if Parser.isTerminalCommand parsed then
      return ← finish #[here parsed s!"`{parsed[0].getAtomVal}` leaves the rest of the snippet unchecked"]
    if let some keyword := capturedKeyword before words false parsed then
      return ← finish #[here keyword "this declaration is read by the snippet's own syntax, so it cannot be checked"]
    let command := nameExamples input.fileMap parsed
    let variables := !state.scopes.head!.varDecls.isEmpty || (command.find? (·.isOfKind ``Parser.Command.variable)).isSome
    state := (← runCommand input state parser next (withoutProofs before variables command)).2.2
    parser := next

    let env := kernelEnv state.env
    let added := (addedNames (kernelEnv before) env).filter fun name => (declarationOf env name).any (nameOf · == name)
    let stated := (statementsIn before command).map (·[1][0])
    let names (name : Name) (id : Syntax) := (written name).components.getLast? == id.getId.components.getLast?
    let roots := added.filter fun name => !(written name).isInternalDetail || stated.any (names name)
    let refused := (stated.filter fun id => !roots.any (names · id)).map fun id =>
      here id "this statement does not compile by itself, without the snippet's metaprograms"
    unless refused.isEmpty do return ← finish refused
    if roots.isEmpty then continue
    let .ok (_, after) ← (Encode.drain.run { base, env } |>.run { encoder with bytes := .empty, wanted := roots }).toBaseIO
      | return ← finish #[here parsed "this command declares something that the kernel cannot read"]
    encoder := after
    let id := command.find? (·.isOfKind ``Parser.Command.declId) |>.getD command
    let declared := roots.toArray.map fun name => here ((stated.find? (names name)).getD id) (toString (written name))
    sendJson { declared : Step }
    -- Without the record that ends a hand-over, so that the frames can be joined.
    send (after.bytes.extract 0 (after.bytes.size - 1))

end Worker.Snippet
