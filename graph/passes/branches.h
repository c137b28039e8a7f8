// An If that shapes alone decide becomes part of its graph, where it fuses and costs nothing.
#pragma once

#include <vector>

#include "graph/graph.h"

namespace octavo {

// Marks each value that follows from shapes and constants, whatever a request's data.
std::vector<bool> FindShapeValues(const Graph& graph);

// Replaces each such If by the nodes of both its branches, and a choice for each result. One whose
// branches have shapes that depend on data stays.
void InlineBranches(Graph& graph);

// A choice reads a condition, and then the values for true and for false.
bool IsChoice(const Op& op);

// What a choice becomes once it is made: a view of input 0 that refuses any other condition.
OpPtr MakeChosen(bool condition);

}  // namespace octavo
