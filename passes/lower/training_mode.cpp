#include "passes/lower/training_mode.hpp"

#include "passes/lower/functionalize.hpp"
#include "rewrite/builder/guards.hpp"
#include "rewrite/builder/promotion.hpp"
#include "rewrite/builder/shaping.hpp"

namespace suture::lowering {
namespace {

/// The tensor that was passed for a parameter, or null.
Object* tensor_argument(const Call& call, const Objects& arguments, std::string_view name) {
  const auto index = call.signature->input_index(name);
  const bool is_given = index && *index < arguments.size() && arguments[*index]->kind == Object::Kind::tensor;
  return is_given ? arguments[*index] : nullptr;
}

}  // namespace

void choose_mode(Call& call, const Objects& arguments) {
  // A normalisation without running statistics of its own uses those of the batch in either mode.
  const Object* statistics = tensor_argument(call, arguments, "running_mean");
  const bool normalises = call.signature->op_type.find("norm") != std::string::npos;
  if ((normalises && (statistics == nullptr || !statistics->is_weight)) || is_assumed("training")) return;

  for (const std::string_view name : {"train", "training", "use_input_stats", "dropout_p"}) {
    const auto index = call.signature->input_index(name);
    if (!index || call[*index].is(0) || call["p"].is(0) || call["dropout"].is(0)) continue;
    if (!is_assumed("inference")) {
      decline(
          "it was recorded in training mode. Call eval() on the model and save it again. Or pass --assume inference "
          "to turn dropout off and use the running statistics, or --assume training to keep the call as it is");
    }
    assume("inference", "dropout is meant to be off, and normalisation to use its running statistics");
    call.arguments[*index] = name == "dropout_p" ? Val(0.0) : Val(false);
    call.declared.clear();
  }
}

bool update_running_statistics(Walk& walk, const Call& call, const Objects& arguments) {
  const std::string& name = call.signature->op_type;
  if (call.signature->family != Signature::Family::torch) return false;
  if (!call.signature->input_index("running_var") || name.find("_norm") == std::string::npos) return false;
  const bool is_per_sample = call["use_input_stats"].is(1);
  const bool is_training = is_per_sample || call["training"].is(1) || name.ends_with("with_update");
  if (!is_training || name.ends_with("functional")) return true;

  const Val x = call[0].to(compute_dtype(call[0].dtype()));
  Ints axes = axes_between(2, x.rank());
  if (!is_per_sample) axes.push_back(0);
  for (const bool is_mean : {true, false}) {
    Object* running = tensor_argument(call, arguments, is_mean ? "running_mean" : "running_var");
    if (running == nullptr) continue;
    Val seen = is_mean ? op("aten::mean", {x, axes}) : op("aten::var.dim", {x, axes});
    if (is_per_sample) seen = op("aten::mean", {seen, Ints{0}});
    const Val old = read(walk.heap, *running);
    write(walk, *running,
          (old * (1 - call["momentum"]) + seen.to(old.dtype()) * call["momentum"]).assume_shape(old.sizes()));
  }
  return true;
}

}  // namespace suture::lowering
