// The tree at the selected size, with row routing and prediction.

const ALL_CHILDREN = -1;

export class Tree {
  /** @param {TreeData} data */
  constructor(data) {
    this.data = data;
    /** @type {TreeNode[]} */
    this.nodes = data.nodes.map((node, id) => ({ ...node, id, depth: 0, children: [], number: id, isSplit: false }));
    for (const node of this.nodes.slice(1)) {
      this.nodes[node.parent].children.push(node);
      node.depth = this.nodes[node.parent].depth + 1;
    }
    this.root = this.nodes[0];
    this.activeNodes = this.nodes;
    this.resize(this.nodes.filter((node) => node.children.length).map((node) => node.id));
  }

  /**
   * @param {number[]} splits The ids of the internal nodes at the new size.
   * @param {NodeChanges} changes
   */
  resize(splits, changes = {}) {
    for (const node of this.nodes) Object.assign(node, this.data.nodes[node.id], changes[node.id], { isSplit: false, number: -1 });
    for (const id of splits) this.nodes[id].isSplit = true;
    this.activeNodes = this.nodes.filter((node) => node === this.root || this.nodes[node.parent].isSplit);
    this.activeNodes.forEach((node, number) => (node.number = number));
  }

  get leaves() {
    return this.activeNodes.filter((node) => !node.isSplit);
  }

  /** @param {TreeNode} node */
  getPath(node) {
    const path = [node];
    for (let ancestor = node; ancestor.parent >= 0; ancestor = this.nodes[ancestor.parent]) path.push(this.nodes[ancestor.parent]);
    return path.reverse();
  }

  /**
   * Return the nodes on the path to `node` that hold its rule, one per column.
   * @param {TreeNode} node
   */
  getRuleNodes(node) {
    const steps = this.getPath(node).slice(1);
    return [...new Map(steps.map((step) => [step.column, step])).values()];
  }

  /**
   * Return the nodes in preorder, descending only from those for which `isOpen` holds.
   * @param {(node: TreeNode) => boolean} isOpen
   */
  listPreorder(isOpen) {
    const preorder = [];
    for (const pending = [this.root]; pending.length;) {
      const node = /** @type {TreeNode} */ (pending.pop());
      preorder.push(node);
      if (node.isSplit && isOpen(node)) for (const child of node.children.toReversed()) pending.push(child);
    }
    return preorder;
  }

  /**
   * Return a visit for each node that the row `cells` reaches.
   * @param {Record<number, number>} cells
   */
  route(cells) {
    /** @type {Map<TreeNode, Visit>} */
    const visits = new Map([[this.root, { share: 1, test: null }]]);
    for (const [node, { share }] of visits) {
      if (!node.isSplit) continue;
      const { childIndex, test } = selectChild(node, cells);
      if (childIndex !== ALL_CHILDREN) visits.set(node.children[childIndex], { share, test });
      else for (const child of node.children) if (child.weight) visits.set(child, { share: share * (child.modelWeight / node.modelWeight), test });
    }
    return visits;
  }
}

/**
 * Return the index of the child that `cells` take, and the test that decided, if one did.
 * @param {Routing} node
 * @param {Record<number, number>} cells
 */
export function selectChild(node, cells) {
  const tests = node.tests ?? [];
  for (const test of tests) {
    const { children, thresholds } = test;
    const cell = cells[test.column];
    if (Number.isNaN(cell)) continue;
    if (thresholds) return { childIndex: children[thresholds.filter((threshold) => cell > threshold).length], test };
    if (cell in children) return { childIndex: children[cell], test };
  }
  return { childIndex: (Number.isNaN(cells[tests[0].column]) ? node.missingChild : node.otherChild) ?? 0, test: null };
}

/**
 * @param {Tree} tree
 * @param {Map<TreeNode, Visit>} visits
 * @param {Decision} decision
 */
export function formatPrediction(tree, visits, decision) {
  const { classes } = tree.data;
  const leaves = [...visits].filter(([node]) => !node.isSplit);
  if (!classes.length) return `Prediction: ${leaves[0][0].predicted}`;
  const probabilities = classes.map((_, k) => leaves.reduce((sum, [leaf, { share }]) => sum + share * leaf.values[k], 0));
  return formatDecision(classes.map(({ name }) => name), probabilities, decision);
}

/**
 * @param {string[]} classNames
 * @param {number[]} probabilities
 * @param {Decision} decision
 */
export function formatDecision(classNames, probabilities, { costs, event, eventName, threshold, tie }) {
  const utilities = probabilities.map((probability, k) => {
    if (threshold !== null) return k !== event ? probability : probability >= threshold - tie ? 2 : -1;
    return costs
      ? -probabilities.reduce((sum, classProbability, trueClass) => sum + classProbability * costs[trueClass][k], 0)
      : probability;
  });
  const maxUtility = Math.max(...utilities);
  const classIndex = utilities.findIndex((utility) => utility >= maxUtility - tie);
  const prediction = `Prediction: ${classNames[classIndex]}`;
  if (eventName === null || event === null) return `${prediction}, with probability ${probabilities[classIndex].toFixed(3)}`;
  return `${prediction}. The probability of ${eventName} is ${probabilities[event].toFixed(3)}`;
}
