#include "tests/harness/operator.h"

#include <sstream>
#include <stdexcept>

namespace harness {
namespace {

void Print(std::ostream& out, std::nullptr_t) { out << "null"; }
void Print(std::ostream& out, const Tensor& tensor) { out << tensor; }
void Print(std::ostream& out, const ref::Dims& values) { out << ref::ToString(values); }
void Print(std::ostream& out, const ref::Value& value) { out << value; }
void Print(std::ostream& out, const Flags& flags) {
  Print(out, ref::Dims(flags.begin(), flags.end()));
}
void Print(std::ostream& out, const std::string& text) { out << '"' << text << '"'; }
void Print(std::ostream& out, const TensorList& tensors) {
  out << '{';
  for (const Tensor& tensor : tensors) out << (&tensor == tensors.data() ? "" : ", ") << tensor;
  out << '}';
}

}  // namespace

Argument::Argument(std::nullptr_t) : content_(std::make_shared<Content>()) {}
Argument::Argument(const Tensor& tensor) : content_(std::make_shared<Content>(tensor)) {}
Argument::Argument(const ref::Array& values) : Argument(In(values)) {}
Argument::Argument(const TensorList& tensors) : content_(std::make_shared<Content>(tensors)) {}
Argument::Argument(const ref::Dims& values) : content_(std::make_shared<Content>(values)) {}
Argument::Argument(const ref::Value& value) : content_(std::make_shared<Content>(value)) {}
Argument::Argument(const Flags& flags) : content_(std::make_shared<Content>(flags)) {}
Argument::Argument(const char* text) : content_(std::make_shared<Content>(std::string(text))) {}
Argument::Argument(const Argument& other) = default;
Argument& Argument::operator=(const Argument& other) = default;
Argument::~Argument() = default;

std::span<const Tensor> Argument::tensors() const {
  if (const auto* tensor = std::get_if<Tensor>(content_.get())) return {tensor, 1};
  if (const auto* list = std::get_if<TensorList>(content_.get())) return *list;
  return {};
}

void CheckArgumentCount(size_t given, size_t wanted) {
  if (given != wanted) {
    throw std::invalid_argument("the case gives " + std::to_string(given) +
                                " arguments to an operator that takes " + std::to_string(wanted));
  }
}

std::string Describe(const Operator& op, const Arguments& arguments) {
  std::ostringstream text;
  text << op.name << '(';
  for (const Argument& argument : arguments) {
    if (&argument != arguments.data()) text << "; ";
    std::visit([&](const auto& content) { Print(text, content); }, argument.content());
  }
  text << ')';
  return text.str();
}

}  // namespace harness
