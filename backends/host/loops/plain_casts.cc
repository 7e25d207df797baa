#include "backends/host/loops/plain_loop.h"
#include "backends/host/loops/providers.h"
#include "opdev/graph/element.h"

namespace opzero::host {

LoopFunction FindPlainCast(op::DataType to, op::DataType from) {
  return element::VisitType(to, [from]<typename To> {
    return element::VisitType(from, []<typename From>() -> LoopFunction {
      return PlainLoop<1, &element::Cast<To, From>>;
    });
  });
}

}  // namespace opzero::host
