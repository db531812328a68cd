// Draws a frame with the common widgets.
#include "imgui.h"

int main(int count, char **words) {
  static float color[4];
  ImGui::CreateContext();
  ImGui::GetIO().Fonts->Build();
  ImGui::NewFrame();
  ImGui::Begin(words[0]);
  ImGui::InputText("name", words[1], count);
  ImGui::ColorEdit4("color", color);
  ImGui::SliderInt("count", &count, 0, 9);
  ImGui::Combo("word", &count, words, count);
  if (ImGui::BeginTable("table", count)) {
    ImGui::TableHeadersRow();
    ImGui::EndTable();
  }
  ImGui::End();
  ImGui::Render();
  ImGui::DestroyContext();
}
