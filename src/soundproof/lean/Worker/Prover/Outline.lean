import Worker.Prover.Elaborate

/-! The outline of a Lean text: its commands with their keywords, names and ranges, as Lean's parser finds them.
Every offset counts bytes. `text/lean/outline.py` reads the same structures. -/

open Lean Elab

namespace Worker.Outline

/-- A declaration that is written with a name. A `mutual` block has several. -/
structure Named where
  keyword : String
  /-- As it is written, without the namespaces around it. -/
  name : String
  start : Nat
  nameAt : Nat
  nameEnd : Nat
  /-- Where its `:=`, `where` or first equation is; its end if it has none. -/
  valueAt : Nat
  stop : Nat
  deriving ToJson, FromJson, Inhabited

/-- One command, with its docstring, attributes and `open … in`. -/
structure Entry where
  keyword : String
  start : Nat
  stop : Nat
  /-- The source of each `open … in` and the like, without the `in`. -/
  wrappers : Array String
  /-- What identifies the command apart from its name. It leaves out a value, which may be restated wrongly. -/
  key : String
  /-- The tokens after the keyword of `open`, `universe` and the commands that open or close a scope. -/
  arguments : Array String
  declarations : Array Named
  /-- The range of its last `sorry`, with the `by` around it. Only a project's own commands need it. -/
  hole : Option (Nat × Nat) := none
  /-- The remaining fields come from elaboration. These are the full names of the constants that it adds. -/
  adds : Array String := #[]
  /-- A hash of each one's type. -/
  types : Array Nat := #[]
  /-- The namespace that it stands in. -/
  scope : String := ""
  onlyTheorems : Bool := false
  hasSorry : Bool := false
  /-- The earlier commands whose constants it uses, and those whose names it spells, by index. -/
  uses : Array Nat := #[]
  spells : Array Nat := #[]
  deriving ToJson, FromJson, Inhabited

def slice (text : ByteArray) (start stop : Nat) : String := (String.fromUTF8? (text.extract start stop)).getD ""

def startOf (stx : Syntax) : Nat := (stx.getPos?.map (·.byteIdx)).getD 0

def stopOf (stx : Syntax) : Nat := (stx.getTailPos?.map (·.byteIdx)).getD 0

def squeeze (text : String) : String := text.foldl (fun kept c => if c.isWhitespace then kept else kept.push c) ""

def userName (name : Name) : Name := (privateToUserName? name).getD name

/-- The name that `toString` spelled, or the anonymous name for no text. -/
def nameFrom (text : String) : Name := if text.isEmpty then .anonymous else text.toName

/-- The outermost parts of `stx` for which `wanted` holds, except those inside nodes of the kinds `skipped`. -/
partial def parts (wanted : Syntax → Bool) (skipped : List Name) (stx : Syntax) (found : Array Syntax := #[]) :
    Array Syntax :=
  if wanted stx then found.push stx
  else if skipped.contains stx.getKind then found
  else if stx.isOfKind choiceKind then parts wanted skipped stx[0] found
  else stx.getArgs.foldl (fun found part => parts wanted skipped part found) found

def tokensOf (stx : Syntax) (skipped : List Name := [``Parser.Command.docComment]) : Array String :=
  (parts (fun part => part.isAtom || part.isIdent) skipped stx).filterMap fun part =>
    if part.isAtom then some part.getAtomVal else if part.getId.isAnonymous then none else some part.getId.toString

def modifierKinds : List Name :=
  [``Parser.Command.docComment, ``Parser.Command.declModifiers, ``Parser.Term.attributes, ``Parser.Term.attrKind]

def valueKinds : List Name :=
  [``Parser.Command.declValSimple, ``Parser.Command.declValEqns, ``Parser.Command.whereStructInst]

def keywordOf (command : Syntax) : String :=
  if [``Parser.Command.section, `Lean.Parser.Command.noncomputableSection].contains command.getKind then "section"
  else ((parts (·.isAtom) modifierKinds command)[0]?.map (·.getAtomVal)).getD ""

def valueAt (command : Syntax) : Nat :=
  ((parts (valueKinds.contains ·.getKind) [] command)[0]?.map startOf).getD (stopOf command)

def namedIn (member : Syntax) : Option Named := do
  let command := unwrapped member
  let name ← (parts (·.isOfKind ``Parser.Command.declId) (``Parser.Command.quot :: valueKinds) command)[0]?
  guard (name[0].isIdent && !name[0].getId.isAnonymous && !name[0].getId.hasMacroScopes)
  return { keyword := keywordOf command, name := name[0].getId.toString, start := startOf member
           nameAt := startOf name[0], nameEnd := stopOf name[0], valueAt := valueAt command, stop := stopOf member }

def keyOf (keyword : String) (command : Syntax) : String :=
  let words := (tokensOf command modifierKinds).toList
  String.join <|
    if keyword == "instance" then keyword :: (tokensOf command[1][4]).toList
    else if keyword == "set_option" then words.take 2
    else if ["notation", "infix", "prefix", "postfix", "macro", "elab"].any (keyword.startsWith ·) &&
      !keyword.endsWith "_rules" then words.takeWhile (· != "=>")
    -- A project's own command that begins with a name is taken to declare it.
    else if command.getKind.getRoot != `Lean && command[0].isAtom && command[1].isIdent then words.take 2
    else words

partial def wrappersOf (text : ByteArray) (command : Syntax) : List String :=
  if command.isOfKind ``Parser.Command.in then slice text (startOf command[0]) (stopOf command[0]) :: wrappersOf text command[2]
  else []

/-- What the parser alone tells of a command, which may be incomplete. -/
def describe (text : ByteArray) (whole : Syntax) : Entry :=
  let command := unwrapped whole
  let keyword := keywordOf command
  let members := if command.isOfKind ``Parser.Command.mutual then command[1].getArgs else #[whole]
  let listed := ["open", "universe", "namespace", "section", "end"].contains keyword
  { keyword, start := startOf whole, stop := stopOf whole, wrappers := (wrappersOf text whole).toArray
    key := keyOf keyword command, declarations := members.filterMap namedIn
    arguments := if listed then (((tokensOf command).toList.dropWhile (· != keyword)).drop 1).toArray else #[] }

/-- The commands of a text that has not been elaborated. Lean's parser recovers from whatever it cannot read
under the notation of `state`, so each command is found even where its inside is not understood. -/
partial def skim (state : Command.State) (text : String) : Array Entry :=
  go (inputOfText text) text.toUTF8 {} #[]
where
  go (input : Parser.InputContext) (bytes : ByteArray) (parser : Parser.ModuleParserState) (found : Array Entry) :=
    let (command, next, _) := Parser.parseCommand input (parserContext state) parser {}
    if command.isOfKind ``Parser.Command.eoi || command.isOfKind ``Parser.Command.exit then found else
    let entry := describe bytes command
    go input bytes next (if entry.keyword.isEmpty then found else found.push entry)

def typeHash (info : ConstantInfo) : Nat := info.type.hash.toNat % 2 ^ 32

def lastPart : Name → Name
  | .str _ part => .mkSimple part
  | name => name

/-- The outline of a text that `elaborate` has run. -/
def ofRun (text : String) (run : List Done) : Array Entry := Id.run do
  let bytes := text.toUTF8
  let mut entries : Array Entry := #[]
  let mut addedBy : Std.HashMap Name Nat := {}
  let mut spelledAs : Std.HashMap Name Nat := {}
  for done in run do
    let env := kernelEnv done.after.env
    let entry := describe bytes done.command
    let infos := (addedNames (kernelEnv done.before) env).filterMap env.find?
    let used := constantsIn (infos.flatMap fun info => ((declarationOf env info.name).map (partsOf · |>.terms)).getD [])
    let shown := infos.filter fun info => !(userName info.name).hasMacroScopes
    let words := (parts (·.isIdent) [] done.command).toList.flatMap (·.getId.components)
    let isSorry (stx : Syntax) := stx.isOfKind ``Parser.Term.sorry ||
      stx.isOfKind ``Parser.Term.byTactic && (tokensOf stx).contains "sorry"
    let index := entries.size
    entries := entries.push { entry with
      hole := (parts isSorry [] done.command).back?.map fun hole => (startOf hole, stopOf hole)
      adds := shown.toArray.map (userName ·.name |>.toString), types := shown.toArray.map typeHash
      scope := let scope := done.after.scopes.head!.currNamespace; if scope.isAnonymous then "" else scope.toString
      onlyTheorems := ["theorem", "lemma"].contains entry.keyword || !infos.isEmpty && infos.all (· matches .thmInfo _)
      hasSorry := used.contains ``sorryAx || entry.keyword == "example" && (tokensOf done.command).contains "sorry"
      uses := (used.toList.filterMap (addedBy[·]?)).eraseDups.toArray
      spells := (words.filterMap (spelledAs[·]?)).eraseDups.toArray }
    for info in infos do
      addedBy := addedBy.insert info.name index
      spelledAs := spelledAs.insert (lastPart info.name) index
  return entries

end Worker.Outline
