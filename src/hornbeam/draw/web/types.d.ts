// The types of the data that Python sends: see draw/page_data.py and workbench/.

interface SplitTest {
  column: number;
  /** Child indices, keyed by level code or, with `thresholds`, by the number of thresholds that the value exceeds. */
  children: Record<number, number>;
  thresholds?: number[];
}

/** How an inner node routes a row. A leaf has none of these. */
interface Routing {
  tests?: SplitTest[];
  missingChild?: number;
  otherChild?: number;
}

interface NodeData extends Routing {
  parent: number;
  weight: number;
  /** With any class weights, by which a row with a missing value is divided. */
  modelWeight: number;
  /** What `share` is a share of. */
  population: string;
  rows: number;
  share: string;
  /** What the training rows show or, without an event, their class. */
  outcome: string;
  predicted: string;
  /** Empty unless the prediction visibly differs from `outcome`. */
  predictionNote: string;
  order: number;
  summary: string;
  colour: string;
  worth: number;
  values: number[];
  column: number;
  branch: string;
  label: string;
  /** All the path's conditions on this node's column, with a long list of levels cut short. */
  rule: string;
  fullRule?: string;
  classShares?: string;
  /** The heights of a survival curve. */
  curve?: number[];
  /** A sentence with the p-value of the node's split. */
  evidence?: string;
  validation?: { rows: number; outcome: string; order: number | null; summary: string };
}

interface TreeNode extends NodeData {
  id: number;
  depth: number;
  children: TreeNode[];
  /** The index in the tree at the selected size, as `prune` would assign it; -1 if the node is not in that tree. */
  number: number;
  isSplit: boolean;
}

/** A row's arrival at a node. */
interface Visit {
  share: number;
  /** The parent's test that routed the row, or null if none could. */
  test: SplitTest | null;
}

interface TreeData {
  title: string;
  heading: string;
  measure: string;
  ramp: { low: string; high: string; colours: string[] } | null;
  classes: { name: string; colour: string }[];
  nodes: NodeData[];
}

interface Column {
  name: string;
  kind: string;
  hint: string;
  levels: number;
  codes: [string, number | null][];
  foldedCodes: [string, number][];
  numberCodes: [number, number][];
  missingWords: string[];
  usualMissingWords: string[];
  missingNumbers: number[];
  unit: string | null;
  isScaled: boolean;
  decimal: string;
  groupsThousands: boolean;
  dateOrder: string | null;
  firstYear: number;
  hasZone: boolean;
}

interface Patterns {
  parts: string;
  ".": string;
  ",": string;
  date: string;
  month: string;
  clock: string;
  months: Record<string, string>;
}

interface Decision {
  costs: number[][] | null;
  event: number | null;
  eventName: string | null;
  threshold: number | null;
  tie: number;
}

/** By node id: the fields that have other values at one size of the tree. */
type NodeChanges = Record<number, Partial<NodeData>>;

interface RowFormat {
  columns: Record<number, Column>;
  patterns: Patterns;
  decision: Decision;
}

interface CutoffData {
  headings: string[];
  /** A text for each heading. The last is the cut-off's mark. */
  rows: string[][];
  start: number;
  notes: string[];
}

interface PageData extends RowFormat {
  cutoffs: CutoffData | null;
  tree: TreeData;
  sizes: { splits: number[]; changes: NodeChanges; note: string; isOwn: boolean }[];
  missingNote: string;
}

interface SumTerm {
  title: string;
  score: number;
  /** In preorder. */
  nodes: (Routing & { parent: number; depth: number; label: string; value: number; rows: string })[];
}

interface SumData extends RowFormat {
  cutoffs: CutoffData | null;
  title: string;
  heading: string;
  link: "identity" | "log" | "logit" | "softmax";
  linkNote: string;
  classNames: string[];
  decimals: number;
  maxValue: number;
  /** For a negative value, and for a positive one. */
  colours: string[];
  scores: { name: string; base: number; start: string }[];
  terms: SumTerm[];
}

interface WorkbenchState {
  version: number;
  tree: TreeData;
  scores: string[];
  rowsNote: string;
  savedNote: string;
  hasSaveFailed: boolean;
  canSave: boolean;
  canUndo: boolean;
  canRedo: boolean;
  python: string;
}

interface Candidate {
  feature: number;
  split: string;
  /** The net gain, or why there is none. */
  note: string;
  strength: number;
  isInPlace?: boolean;
}

interface Bin {
  label: string;
  rows: number;
  rate: number | null;
  rateText: string;
  /** The gain of a cut after this bin. */
  gain: number | null;
  /** The threshold of that cut or, for a categorical column, the index of this level. */
  cut: string;
}

interface SplitChoice {
  threshold?: string;
  levels?: number[];
  missing?: number | "alone" | null;
}

interface Profile {
  column: string;
  form: "threshold" | "levels" | "each level";
  measure: string;
  bins: Bin[];
  missing: string;
  hasSurrogates: boolean;
  note: string;
  best: SplitChoice;
}

interface Preview {
  text: string;
  isInPlace: boolean;
  bin: number | null;
  notes: string[];
  evidence: string;
  branches: { label: string; training: string; validation: string }[];
  scores: string[];
}

interface Reply {
  error?: string;
  state?: WorkbenchState;
  notice?: string;
  candidates?: Candidate[];
  canGrowLevel?: boolean;
  profile?: Profile;
  preview?: Preview;
  file?: { name: string; content: string };
}

type SendRequest = (request: Record<string, unknown>) => Promise<Reply>;

interface WidgetModel {
  send(message: unknown): void;
  on(event: string, listener: (message: { id?: string; reply: Reply }) => void): void;
}
