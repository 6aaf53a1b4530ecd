#pragma once

#include "schedules/layers/kinds/operation.h"

/// A model as lists of operations, from which its parameters, its FLOPs, its time and its memory all derive.
namespace pipevet::kinds {

/// A decoder layer of a job. `mtp` adds what a layer for multi-token prediction runs beside it.
Listing list_layer(const Job& job, LayerSpec spec, bool mtp = false);
/// The embedding, and the vision tower if the model has one.
Listing list_embedding(const Job& job);
/// The final norm, the output layer and the cross entropy.
Listing list_loss(const Job& job);

/// Weights of the whole model, without the MTP layers, any adapters or the vocabulary's padding.
double parameters(const Shape& shape);
/// FLOPs of one token's forward and backward in a sequence of `seq`, counted as Megatron's log counts them:
/// the language model's matrix products, and the scores that no mask hides.
double flops_per_token(const Shape& shape, Id seq);

}  // namespace pipevet::kinds
