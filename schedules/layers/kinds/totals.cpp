// Sums a model's operations, as one GPU would run them for one sequence.

#include <map>

#include "schedules/layers/kinds/kinds.h"

namespace pipevet::kinds {
namespace {

Job on_one_gpu(const Shape& shape, Id seq) {
  Job job{.shape = shape, .batch = {.seq = seq}};
  job.shape.vocab_multiple = 1;
  return job;
}

template <class Measure>
double sum_over(const Listing& listing, Measure measure) {
  double sum = 0;
  for (const Operation& operation : listing.operations()) sum += measure(operation);
  return sum;
}

/// The sum over the decoder layers, the embedding and the loss.
template <class Measure>
double sum_over(const Job& job, Measure measure) {
  std::map<LayerSpec, double> layers;
  for (const LayerSpec spec : job.shape.specs) ++layers[spec];
  double sum = sum_over(list_embedding(job), measure) + sum_over(list_loss(job), measure);
  for (const auto& [spec, number] : layers) sum += number * sum_over(list_layer(job, spec), measure);
  return sum;
}

/// A backward does twice the forward's arithmetic.
double training_flops(const Operation& operation) {
  if (operation.role == Role::router || operation.role == Role::vision) return 0;
  const double passes = operation.forward_only ? 1 : 3;
  if (const auto* product = std::get_if<Product>(&operation.kernel)) {
    return passes * 2 * product->rows * product->in * product->out;
  }
  if (const auto* scores = std::get_if<Scores>(&operation.kernel)) {
    return passes * 2 * scores->queries * scores->mean_keys * (scores->qk_dim + scores->v_dim);
  }
  const auto* scan = std::get_if<Scan>(&operation.kernel);
  return scan == nullptr ? 0 : passes * scan->flops;
}

}  // namespace

double parameters(const Shape& shape) {
  const double all =
      sum_over(on_one_gpu(shape, 1), [](const Operation& operation) { return operation.weights; });
  return all - (shape.tied ? 1.0 * shape.hidden * shape.vocab : 0);
}

double flops_per_token(const Shape& shape, Id seq) {
  const Job job = on_one_gpu(shape, seq);
  const double mtp =
      shape.mtp_layers == 0 ? 0 : sum_over(list_layer(job, shape.mtp_spec(), true), training_flops);
  return (sum_over(job, training_flops) + (shape.mtp_layers * mtp)) / seq;
}

}  // namespace pipevet::kinds
